"""The function words, question words and greetings of languages other than English.

Those of the Latin script also tell a text's language, so stored indexes depend on them.
"""

LATIN = {
    "german": """aber alle als also am an auch auf aus bei beim bin bis bist bitte da danke dann das
        dass dein deine dem den denn der des dich die diese dieser dieses dir doch du ein eine einem
        einen einer eines er es für gibt hab habe haben hallo hast hat hatte heißen heißt ich ihr
        ihre im in ist ja kann kannst kein keine man mein meine meinem meinen meiner meines mich mir
        mit nach nein nicht noch nur oder schon sehr sein seine sich sie sind so über um und uns
        unser unsere viele vom von vor wann war waren warum was welche welchem welchen welcher
        welches wem wen wenn wer werden wie wir wird wo woher wohin wurde zu zum zur""",
    "spanish": """a al algo cómo con cuál cuáles cuándo cuánto cuántos de del dónde el ella en era
        eres es esa ese eso esta están estas este esto estos estoy favor fue gracias ha hay he hola
        la las le llama llamo lo los más me mi mis muy no nos nuestra nuestro o para pero por porque
        qué quién se sí sin sobre son soy su sus también te tenemos tengo tiene tu un una unas unos
        y ya yo""",
    "french": """a ai appelle as au aux avec avez avons bonjour c ce ces cette chez combien comment
        d dans de des du elle elles en est et était été être il ils j je l la le les leur lui m ma
        mais me merci mes moi mon n ne non nos notre nous on ont où oui par pas pour pourquoi qu
        quand que quel quelle quelles quels qui quoi s sa se ses son sont suis sur t ta te tes ton
        très tu un une votre vous y""",
    "italian": """a abbiamo ai al alla anche che chi chiama ci ciao come con cosa da dal degli dei
        del della delle di dove due e è gli grazie ha hai hanno ho i il in io l la le lo ma mi mia
        mie miei mio molto nel nella no non per perché più qual quale quali quando quanti quanto
        questa questo se si sono su sua sul suo ti tu tua tuo un una uno""",
    "portuguese": """a ao aos as chama com como da das de do dos e é ela ele em essa esse esta este
        estou eu foi há isso já mais mas me meu meus minha minhas muito na não nas no nos o obrigada
        obrigado olá onde os ou para pela pelo por porque quais qual quando quanto que quem são se
        sem seu sim sou sua também tem temos tenho um uma você""",
    "dutch": """aan als ben bedankt bij dan dat de deze die dit een en er geen hallo heb hebben
        heeft heet het hij hoe hoeveel ik in is ja je jij maar me met mij mijn naar nee niet nog of
        om ons onze ook op te uit van voor waar waarom wanneer was wat we welk welke wie wij ze zij
        zijn""",
    "swedish": """är att av de den det din du där efter en ett från för hade han har hej heter hon
        hur i inte jag kan med men mig min mina mitt när och om på som tack till vad var varför vem
        vi vilka vilken vilket""",
    "danish": """af at de den der det din du efter en er et fra for han har havde hedder hej hun
        hvad hvem hvilke hvilken hvor hvordan hvorfor hvornår i ikke jeg kan med men mig min mine
        mit og om på som tak til var vi""",
    "norwegian": """av at de den det din du en er et etter fra for hadde han har hei heter hun hva
        hvem hvilke hvilken hvor hvordan hvorfor i ikke jeg kan med meg men min mine mitt når og om
        på som takk til var vi""",
    "finnish": """ei että hei hän ja jos kanssa kiitos kuin kuinka kuka kun me miksi mikä milloin
        minulla minun minä missä miten mitä mutta myös niin olen oli on ovat se sinä tai tämä""",
    "polish": """a ale by był była co cześć czy dla dlaczego do dziękuję gdzie i ile ja jak jaka
        jaki jakie jest jestem już kiedy kto która który ma mam mi mnie moi moja moje mojego mojej
        mój na nie o od po przez się są tak ten to w z za że""",
    "turkish": """ama bana ben beni benim bir biz bu çok da daha de değil gibi hangi için iki ile
        kaç kim merhaba mi mu nasıl ne neden nedir nerede nereye neydi o onun sen senin şu
        teşekkürler var ve veya yok""",
    "indonesian": """ada adalah akan aku anda apa bagaimana berapa dan dari dengan di ini itu juga
        kami kamu kapan ke kita mana mengapa pada saya siapa sudah tidak untuk yang""",
}
ALSO_ENGLISH = """ada ai al als ben beni bin bis care chi co com come con da dal dan dat de del den
    der di die din dir dit dos du dove due el elle em en er era es et eu favor foi fra ha hai han
    hat hay het ho hon hun id il im io je ke kim la le les lo ma mam man mana mas med meg men mes
    met mi mia min mine mir mit mitt mon mu na nas ne nee non nos op os par per po pour qual sa se
    sem sen sin son soy su sur sus ta tak te tem ten ti til till ton tu um un van var vi war wen ya
    yang yo"""
"""Words, names and abbreviations that English text and code have too. They tell no language."""

OTHER_SCRIPTS = """
    а без бы был была были было в вам вас во вот все вы где да для до его ее если есть еще же за
    зачем зовут и из или их к как какая какие какое какой когда кто куда ли меня мне мое моего моей
    мои моих мой мою моя мы на нас наш наша не нет но о об он она они от по пожалуйста почему привет
    про с сколько со спасибо так там то ты у уже чем что это этот я
    де дякую з і коли мене мій хто це чи чому що як яка який
    από αυτό γεια για γιατί δεν εγώ είμαι είναι ένα ένας ευχαριστώ έχει έχω η θα και λένε με μια μου
    να ο οι ποια ποιο ποιος πόσο πότε πού πώς σε σου στα στη στην στο στον τα τη την της τι το τον
    του των
    أن أنا أنت أي أين إلى التي الذي ذلك شكرا على عن عندي في كان كم كيف لا لدي لماذا لي ما ماذا متى
    مرحبا مع من هذا هذه هل هو هي و
    از است این با به برای چه چیست در را کجا که
    אבל או איזה איך איפה אני את אתה גם האם הוא היא זה זאת יש כמה לא לי למה מה מי מתי על עם של שלי
    שלום תודה
    आप और एक कब कहाँ का कि कितना कितने किस की के कैसे को कौन क्या क्यों था थी धन्यवाद नमस्ते नहीं ने पर
    पास भी मुझे में मेरा मेरी मेरे मैं यह वह से हूँ है हैं
    감사합니다 그 그리고 나 나는 나의 내 내가 누구
    누구야 무슨 무엇 무엇입니까 뭐 뭐야 뭐예요 뭐였지 뭐지
    안녕 안녕하세요 어디 어디야 어디에 어떤 어떻게
    언제 언제야 왜 우리 저 저는 제 제가
"""
UNSPACED = """
    为什么 為什麼 什么时候 什么 什麼 怎么样 怎么 怎麼 哪里
    哪裡 哪儿 哪个 多少 我们 我們 谢谢 謝謝 你好 请问
    我 你 他 她 它 的 了 是 在 有 和
    吗 嗎 呢 吧 啊 谁 誰 哪 叫 这 這 那
    ありがとう こんにちは でしたか ましたか ですか ますか でした
    ました です ます どこ いつ だれ なに なん
    私 僕 何 の は が を に で と も か へ
    ขอบคุณ สวัสดี เมื่อไหร่ อย่างไร ที่ไหน อะไร ทำไม ครับ ของ ฉัน ใคร ไหม และ คือ ค่ะ ผม
"""
"""These are cut out of a query's runs of characters, the longest first."""
KOREAN_PARTICLES = "에서 에게 으로 이 가 은 는 을 를 에 의 도 와 과 로"
